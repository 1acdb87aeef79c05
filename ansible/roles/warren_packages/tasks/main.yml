---
- name: List the installed packages
  ansible.builtin.command: dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' {{ (packages_debian + packages_own) | join(' ') }}
  register: packages_found
  changed_when: false
  failed_when: packages_found.rc > 1
  check_mode: false

# No service starts on installation: etcd would found a cluster alone, and warren would make a guest.
- name: Install Debian's packages
  ansible.builtin.apt:
    name: "{{ packages_debian }}"
    update_cache: true
    install_recommends: false
    policy_rc_d: 101
  when: (packages_debian + packages_own) | difference(packages_present) | length > 0

- name: Install warren's packages
  ansible.builtin.include_tasks: own.yml
  vars:
    packages_wanted: "{{ packages_own | difference(packages_present) }}"
  when: packages_wanted | length > 0
