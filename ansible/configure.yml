---
# Brings the hosts to what the inventory says, given the secrets. No host depends on another's facts
# or tasks, so each can also run this by itself: --connection local --limit NAME.
- name: Set up etcd, the brokers and their agents
  hosts: brokers:balancers:etcd
  gather_facts: false
  become: true
  any_errors_fatal: true
  pre_tasks:
    - name: Check the hosts
      ansible.builtin.import_role:
        name: warren_check
        tasks_from: host
  roles:
    - warren
    - warren_packages
    - warren_kernel
    - {role: warren_etcd, when: "'etcd' in group_names", tags: etcd}
    - {role: warren_broker, when: "'brokers' in group_names"}
    - {role: warren_agent, when: "'brokers' in group_names"}
  tasks:
    - name: Stop what only the other kind of balancer needs
      ansible.builtin.systemd:
        name: "{{ unneeded }}"
        state: stopped
        enabled: false
      vars:
        unneeded: "{{ 'haproxy' if warren_uses_lvs else 'warren-lvs-node' }}"
      when: unneeded in traces.stdout_lines

    - name: Accept LVS's packets
      ansible.builtin.include_role:
        name: warren_keepalived
        tasks_from: lvs-node
      when: warren_uses_lvs and 'brokers' in group_names

    - name: Wait for the brokers
      ansible.builtin.import_role:
        name: warren_broker
        tasks_from: await
      when: "'brokers' in group_names"

- name: Restart what runs with old settings or programs, one host at a time
  hosts: brokers:balancers:etcd
  gather_facts: false
  become: true
  serial: 1
  any_errors_fatal: true
  roles: [warren]
  tasks:
    - name: Upgrade warren's packages
      ansible.builtin.include_role:
        name: warren_packages
        tasks_from: own
      when: upgrades_packages | default(false)

    - name: Write the settings for the new program
      ansible.builtin.include_role:
        name: warren_broker
        tasks_from: settings
      when: upgrades_packages | default(false) and 'brokers' in group_names

    - name: Restart etcd
      ansible.builtin.include_role:
        name: warren_etcd
        tasks_from: restart
      when: "'etcd' in group_names"

    - name: Restart the broker and its agent
      ansible.builtin.include_role:
        name: "{{ program }}"
        tasks_from: restart
      loop: [warren_broker, warren_agent]
      loop_control:
        loop_var: program
      when: "'brokers' in group_names"

- name: Declare the definitions
  hosts: brokers
  gather_facts: false
  become: true
  any_errors_fatal: true
  roles: [warren, warren_definitions]

# After the brokers, which must know a balancer before it sends them clients.
- name: Set up the balancers
  hosts: balancers
  gather_facts: false
  become: true
  any_errors_fatal: true
  roles:
    - warren
    - {role: warren_haproxy, when: warren_uses_haproxy}
    - warren_keepalived
