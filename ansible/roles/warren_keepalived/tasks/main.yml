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

- name: Apply the settings
  ansible.builtin.meta: flush_handlers

# A broker behind LVS has the VIP too, so its closing test does not pass through a balancer.
- name: Wait until LVS forwards to a broker
  ansible.builtin.command: ipvsadm --save --numeric
  register: lvs_table
  until: lvs_table.stdout is search('-t ' ~ warren_vip ~ ':.* -w [1-9]')
  retries: 30
  delay: 2
  changed_when: false
  when: warren_uses_lvs and not ansible_check_mode
