---
# Sets up the appliance, or changes a running one a broker at a time.
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml

- name: Generate the secrets
  hosts: brokers:balancers:etcd
  gather_facts: false
  any_errors_fatal: true
  roles: [warren, warren_secrets]

- name: Configure the hosts
  ansible.builtin.import_playbook: configure.yml

- name: Settle the cluster after restarts and arrivals
  hosts: brokers
  gather_facts: false
  become: true
  any_errors_fatal: true
  vars:
    stopped: "{{ groups.brokers | map('extract', hostvars) | selectattr('broker_stop.changed', 'defined') | selectattr('broker_stop.changed') | length }}"
  roles: [warren]
  tasks:
    - name: Settle the cluster
      when: warren_nodes | length > 1 and (adds_node | default(false) or upgrades_packages | default(false) or stopped | int > 0)
      block:
        - name: Wait until the queues can spare any one broker
          ansible.builtin.command: "{{ warren_ctl }} await_online_quorum_plus_one"
          changed_when: false
          when: warren_nodes | length > 2 and not warren_accept_downtime | bool

        - name: Spread the queues' leaders over the brokers
          ansible.builtin.command: "{{ warren_ctl }} post_upgrade"
          run_once: true # noqa run-once[task]
          changed_when: true

- name: Try it
  hosts: brokers[0]
  gather_facts: false
  become: true
  roles: [warren, warren_verify]
