---
- name: Copy the archive
  ansible.builtin.copy:
    src: "{{ backup }}/{{ inventory_hostname }}.tar"
    dest: /var/backups/warren-data.tar
    mode: "0600"
  diff: false

- name: Check that it is whole # noqa command-instead-of-module
  ansible.builtin.shell: tar --list --file /var/backups/warren-data.tar {{ data_folders | join(' ') }} >/dev/null
  changed_when: false

- name: Stop the site
  ansible.builtin.import_tasks: stop.yml

- name: Set the present data aside
  ansible.builtin.import_tasks: set-aside.yml

- name: Unpack the archive # noqa command-instead-of-module
  ansible.builtin.command: tar --extract --file /var/backups/warren-data.tar --directory / {{ data_folders | join(' ') }}
  changed_when: true

- name: Delete the host's copy
  ansible.builtin.file:
    path: /var/backups/warren-data.tar
    state: absent

- name: Start the site
  ansible.builtin.import_tasks: start.yml
