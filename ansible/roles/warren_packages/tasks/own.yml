---
# Installs or upgrades packages_wanted, by default all of warren's. That restarts nothing.
- name: Install from the apt sources
  ansible.builtin.apt:
    name: "{{ packages_wanted | default(packages_own) }}"
    state: latest # noqa package-latest
    update_cache: true
    install_recommends: false
    policy_rc_d: 101
  when: not warren_package_dir

- name: Install from the controller
  when: warren_package_dir | length > 0
  block:
    - name: Make a folder for the packages
      ansible.builtin.file:
        path: "{{ packages_cache }}"
        state: directory
        mode: "0755"

    - name: Copy the packages
      ansible.builtin.copy:
        src: "{{ lookup('fileglob', warren_package_dir ~ '/' ~ item ~ '_*.deb') }}"
        dest: "{{ packages_cache }}/{{ item }}.deb"
        mode: "0644"
      loop: "{{ packages_wanted | default(packages_own) }}"

    - name: Install the copies
      ansible.builtin.apt:
        deb: "{{ packages_cache }}/{{ item }}.deb"
        allow_downgrade: true
        install_recommends: false
        policy_rc_d: 101
      loop: "{{ packages_wanted | default(packages_own) }}"
