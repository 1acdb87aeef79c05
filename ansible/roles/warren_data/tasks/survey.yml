---
# Makes the groups brokers_active and etcd_active, for forget.yml.
- name: Ask what runs
  ansible.builtin.command: systemctl is-active warren etcd # noqa command-instead-of-module
  register: units
  changed_when: false
  failed_when: false

- name: Note it
  ansible.builtin.group_by:
    key: "{{ item.0 }}_{{ item.1 }}"
  loop: "{{ ['brokers', 'etcd'] | zip(units.stdout_lines) | list }}"
  changed_when: false
  when: item.0 in group_names

- name: Check that a broker can do the forgetting
  ansible.builtin.assert:
    that: warren_node | default('') in groups.brokers or groups.brokers_active | default([]) | length > 0
    fail_msg: None of the brokers that stay is running.
    quiet: true
