---
# Connections stay with the old process until they close.
- name: Reload HAProxy
  ansible.builtin.systemd:
    name: haproxy
    state: reloaded
  when: haproxy_start | default({}) is not changed
