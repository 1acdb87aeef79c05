---
- name: Check the inventory
  ansible.builtin.assert:
    that: problems | length == 0
    fail_msg: "{{ problems }}"
    quiet: true
  vars:
    problems: "{{ lookup('template', 'problems.j2').splitlines() | map('trim') | select | list }}"
