---
- name: Start etcd and the brokers
  ansible.builtin.systemd:
    name: "{{ item }}"
    state: started
    no_block: true
  loop: "{{ data_units }}"

- name: Wait for the brokers
  ansible.builtin.include_role:
    name: warren_broker
    tasks_from: await
  when: "'brokers' in group_names"
