---
# Rebuilds the host -e warren_node=NAME from the others: after a new disk, a new machine under the
# old name, or damaged data. Whatever data it has is moved to /var/backups.
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml

- name: Empty the host
  hosts: brokers:balancers:etcd
  gather_facts: false
  become: true
  any_errors_fatal: true
  roles: [warren]
  tasks:
    - name: Check that one host is named
      ansible.builtin.assert:
        that: warren_node | default('') in ansible_play_hosts_all
        fail_msg: Name a host of the inventory with -e warren_node=NAME.
        quiet: true

    - name: Check that there is something to rebuild it from
      ansible.builtin.assert:
        that: "[warren_node] not in [groups.brokers, groups.etcd | default([])]"
        fail_msg: "{{ warren_node }} has the only copy of its data. Use restore.yml."
        quiet: true

    - name: Find what runs
      ansible.builtin.include_role:
        name: warren_data
        tasks_from: survey

    - name: Stop it
      ansible.builtin.include_role:
        name: warren_data
        tasks_from: retire
      when: inventory_hostname == warren_node

    - name: Forget it in the groups that it has left
      ansible.builtin.include_role:
        name: warren_data
        tasks_from: forget
      when: inventory_hostname == warren_node

- name: Set it up anew
  ansible.builtin.import_playbook: add-node.yml
