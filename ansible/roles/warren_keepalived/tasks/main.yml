---
- name: Write Keepalived's settings
  ansible.builtin.template:
    src: keepalived.conf.j2
    dest: /etc/keepalived/keepalived.conf
    mode: "0644"
  notify: Reload Keepalived

- name: Make a folder for Keepalived's drop-in
  ansible.builtin.file:
    path: /etc/systemd/system/keepalived.service.d
    state: directory
    mode: "0755"

- name: Have systemd restart Keepalived and clear up after it
  ansible.builtin.template:
    src: service-override.conf.j2
    dest: /etc/systemd/system/keepalived.service.d/warren.conf
    mode: "0644"
  register: keepalived_unit

- name: Start Keepalived
  ansible.builtin.systemd:
    name: keepalived
    enabled: true
    state: started
    daemon_reload: "{{ keepalived_unit.changed }}"
  register: keepalived_start
