---
- name: Write the certificate of the statistics page
  ansible.builtin.copy:
    content: "{{ warren_tls_certificate }}\n{{ warren_tls_key }}\n"
    dest: /etc/haproxy/warren.pem
    mode: "0600"
  no_log: true
  notify: Reload HAProxy

- name: Write HAProxy's settings
  ansible.builtin.template:
    src: haproxy.cfg.j2
    dest: /etc/haproxy/haproxy.cfg
    mode: "0600"
    validate: haproxy -c -f %s
  diff: false
  notify: Reload HAProxy

- name: Make a folder for HAProxy's drop-in
  ansible.builtin.file:
    path: /etc/systemd/system/haproxy.service.d
    state: directory
    mode: "0755"

- name: Have systemd favour HAProxy and keep restarting it
  ansible.builtin.template:
    src: service-override.conf.j2
    dest: /etc/systemd/system/haproxy.service.d/warren.conf
    mode: "0644"
  register: haproxy_unit

- name: Start HAProxy
  ansible.builtin.systemd:
    name: haproxy
    enabled: true
    state: started
    daemon_reload: "{{ haproxy_unit.changed }}"
  register: haproxy_start
