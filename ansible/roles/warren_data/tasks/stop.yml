---
# The brokers' data and etcd's belong together, and the brokers write to etcd as they stop.
- name: Stop every broker
  ansible.builtin.systemd:
    name: warren
    state: stopped
  when: "'brokers' in group_names"

- name: Stop etcd
  ansible.builtin.systemd:
    name: etcd
    state: stopped
  when: "'etcd' in group_names"
