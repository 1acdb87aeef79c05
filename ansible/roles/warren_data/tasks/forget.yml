---
# Ends the memberships that the inventory no longer gives this host, which may be dead.
- name: Remove it from etcd
  ansible.builtin.command: warren-etcd-member remove {{ warren_hosts[inventory_hostname].address }}
  delegate_to: "{{ groups.etcd_active[0] }}"
  register: removal
  changed_when: removal.stdout != ''
  when: warren_is_cluster and 'etcd' not in group_names

- name: List the cluster's members
  ansible.builtin.command: "{{ warren_ctl }} cluster_status --formatter json"
  delegate_to: "{{ groups.brokers_active[0] }}"
  register: members
  changed_when: false
  when: "'brokers' not in group_names"

# A node that has just died still counts as running for a few seconds, and an attempt that
# times out while etcd elects a leader may have worked.
- name: Forget it, so that its replicas are rebuilt elsewhere
  ansible.builtin.command: "{{ warren_ctl }} forget_cluster_node {{ warren_node_name }}"
  delegate_to: "{{ groups.brokers_active[0] }}"
  register: forgetting
  failed_when: forgetting.rc != 0 and 'no member of the cluster' not in forgetting.stderr
  until: forgetting is success
  retries: 10
  delay: 2
  changed_when: true
  when:
    - "'brokers' not in group_names"
    - warren_node_name in (members.stdout | from_json).disk_nodes + (members.stdout | from_json).ram_nodes | default([])
