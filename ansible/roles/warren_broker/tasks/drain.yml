---
# That is, until the broker that restarted before this one is in sync again.
- name: Wait until the queues can spare this broker
  ansible.builtin.command: "{{ warren_ctl }} await_online_quorum_plus_one"
  changed_when: false
  when: warren_nodes | length > 1 and not warren_accept_downtime | bool

- name: Check that it is not about to leave with a queue's only replica
  ansible.builtin.command: "{{ warren_ctl }} check_if_node_is_quorum_critical"
  changed_when: false
  when: leaves_for_good | default(false) and not warren_accept_downtime | bool

- name: Drain the broker
  ansible.builtin.command: "{{ warren_ctl }} drain"
  changed_when: true
