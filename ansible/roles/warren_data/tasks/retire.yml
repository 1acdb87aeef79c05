---
- name: Find what runs here
  ansible.builtin.service_facts:

- name: Ask whether the broker answers
  ansible.builtin.command: warrenctl --quiet --timeout 10 check_running
  register: broker_answer
  changed_when: false
  failed_when: false

- name: Hand over its queues and clients
  ansible.builtin.include_role:
    name: warren_broker
    tasks_from: drain
  vars:
    leaves_for_good: true
  when: broker_answer.rc == 0

# Before the member stops, so that etcd can refuse if it would lose its quorum.
- name: Leave etcd
  ansible.builtin.command:
    cmd: warren-etcd-member remove {{ warren_address }}
    removes: /var/lib/etcd/warren/member

- name: Stop and disable the services
  ansible.builtin.systemd:
    name: "{{ item }}"
    state: stopped
    enabled: false
  loop: [keepalived.service, haproxy.service, warren.service, warren-lbagent.service, warren-lvs-node.service, etcd.service]
  when: ansible_facts.services[item].status | default('not-found') != 'not-found'

- name: Set the data aside
  ansible.builtin.import_tasks: set-aside.yml
