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

- name: Start HAProxy
  ansible.builtin.systemd:
    name: haproxy
    enabled: true
    state: started
  register: haproxy_start
