---
- name: Look at the host
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", distribution, service_mgr, pkg_mgr, network]

- name: Look at its cookie
  ansible.builtin.stat:
    path: /etc/warren/cookie
  register: cookie_file
  no_log: true

- name: Look at its data
  ansible.builtin.command: grep -sx -e 1 -e 'cluster_formation.*' /var/lib/warren/format /etc/warren/conf.d/10-site.conf
  register: traces
  changed_when: false
  failed_when: false
  check_mode: false

- name: Check the host
  ansible.builtin.assert:
    that: problems | length == 0
    fail_msg: "{{ problems }}"
    quiet: true
  vars:
    problems: "{{ lookup('template', 'host-problems.j2').splitlines() | map('trim') | select | list }}"
