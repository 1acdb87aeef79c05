---
- name: Write the broker's cookie and certificates
  ansible.builtin.copy:
    content: "{{ item.content }}"
    dest: /etc/warren/{{ item.name }}
    group: warren
    mode: "0640"
  loop: "{{ broker_secrets + (broker_etcd_secrets if warren_is_cluster else []) }}"
  no_log: true

- name: Write the broker's environment
  ansible.builtin.copy:
    content: |
      WARREN_NODENAME={{ warren_node_name }}
      WARREN_COOKIE_FILE=/etc/warren/cookie
    dest: /etc/warren/environment
    mode: "0644"

- name: Write the broker's settings
  ansible.builtin.template:
    src: site.conf.j2
    dest: /etc/warren/conf.d/10-site.conf
    group: warren
    mode: "0640"
    validate: env WARREN_COOKIE_FILE=/etc/warren/cookie WARREN_DATA_DIR=/var/lib/warren warren-server --check-config %s
  diff: false

- name: Start the broker
  ansible.builtin.systemd:
    name: warren
    enabled: true
    state: started
    no_block: true
