---
- name: Wait until every member of etcd is healthy
  ansible.builtin.command: warren-etcdctl endpoint health
  register: etcd_health
  until: etcd_health is success
  retries: "{{ warren_timeout_s | int // 5 }}"
  delay: 2
  changed_when: false
