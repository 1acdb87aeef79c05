---
# That is, until the broker that restarted before this one is in sync again.
- name: Keep the queues available
  when: warren_nodes | length > 1 and not warren_accept_downtime | bool
  block:
    - name: Wait until the queues can spare this broker
      ansible.builtin.command: "{{ warren_ctl }} await_online_quorum_plus_one"
      changed_when: false
  rescue:
    - name: Ask which queues need it
      ansible.builtin.command: "{{ warren_ctl }} check_if_node_is_quorum_critical"
      register: needs
      changed_when: false
      failed_when: false

    - name: Say why the run stops
      ansible.builtin.fail:
        msg: "{{ ['Its queues cannot spare this broker. warren_accept_downtime=true overrides that.'] + needs.stdout_lines + needs.stderr_lines }}"

- name: Check that it is not about to leave with a queue's only replica
  ansible.builtin.command: "{{ warren_ctl }} check_if_node_is_quorum_critical"
  changed_when: false
  when: leaves_for_good | default(false) and not warren_accept_downtime | bool

- name: Drain the broker
  ansible.builtin.command: "{{ warren_ctl }} drain"
  changed_when: true
