---
# The archive belongs to the login user: a fetch as root would hold all of it in memory.
- name: Make room for an archive
  ansible.builtin.tempfile:
    path: /var/tmp
    state: directory
  become: false
  register: scratch

- name: Copy the data
  block:
    - name: Pack it while nothing runs
      block:
        - name: Stop the site
          ansible.builtin.import_tasks: stop.yml

        - name: Pack the data # noqa command-instead-of-module
          ansible.builtin.shell: umask 022 && tar --create --sparse --file {{ scratch.path }}/data.tar --directory / {{ data_folders | join(' ') }}
          changed_when: true
      always:
        - name: Start the site
          ansible.builtin.import_tasks: start.yml

    - name: Fetch the archive
      ansible.builtin.fetch:
        src: "{{ scratch.path }}/data.tar"
        dest: "{{ backup }}/{{ inventory_hostname }}.tar"
        flat: true
      become: false
  always:
    - name: Delete the host's copy
      ansible.builtin.file:
        path: "{{ scratch.path }}"
        state: absent
