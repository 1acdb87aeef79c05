---
# The VIP stays where it is.
- name: Reload Keepalived
  ansible.builtin.systemd:
    name: keepalived
    state: reloaded
  when: keepalived_start | default({}) is not changed
