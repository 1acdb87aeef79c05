---
- name: Wait until the queues can spare this broker
  ansible.builtin.command: "{{ warren_ctl }} await_online_quorum_plus_one"
  changed_when: false
  when: (warren_nodes | length > 1 or 'retired' in group_names) and not warren_accept_downtime | bool

- name: Drain the broker
  ansible.builtin.command: "{{ warren_ctl }} drain"
  changed_when: true
