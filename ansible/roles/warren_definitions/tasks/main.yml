---
- name: Copy the program that declares definitions
  ansible.builtin.copy:
    src: warren-declare
    dest: /usr/local/sbin/
    mode: "0755"

- name: Declare the vhosts, users and policies
  ansible.builtin.command:
    cmd: warren-declare
    stdin: "{{ wanted | to_json | string }}"
  vars:
    wanted:
      admin: {name: "{{ warren_admin_user }}", password: "{{ warren_admin_password }}"}
      vhosts: "{{ warren_vhosts }}"
      users: "{{ warren_users }}"
      policies: "{{ warren_policies }}"
  run_once: true # noqa run-once[task]
  register: declared
  changed_when: declared.stdout | default('') != ''
  failed_when: false
  no_log: true

- name: Check that they were accepted
  ansible.builtin.assert:
    that: declared.rc | default(1) == 0
    fail_msg: "{{ declared.stderr | default('warren-declare did not run') }}"
    quiet: true
  when: not ansible_check_mode
