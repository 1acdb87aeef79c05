---
- name: Write the broker's settings
  ansible.builtin.template:
    src: site.conf.j2
    dest: /etc/warren/conf.d/10-site.conf
    group: warren
    mode: "0640"
    validate: env WARREN_COOKIE_FILE=/etc/warren/cookie WARREN_DATA_DIR=/var/lib/warren warren-server --check-config %s
  diff: false
