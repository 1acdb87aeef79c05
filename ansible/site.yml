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

- name: Try it
  hosts: brokers[0]
  gather_facts: false
  become: true
  pre_tasks:
    - name: Spread the queues' leaders over the brokers
      ansible.builtin.command: "{{ warren_ctl }} post_upgrade"
      changed_when: true
      when: warren_nodes | length > 1 and (adds_node | default(false) or broker_stop | default({}) is changed)
  roles: [warren, warren_verify]
