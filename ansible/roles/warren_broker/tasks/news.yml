---
# The broker reloads tls.pem by itself.
- name: Look for what has changed since the broker started
  ansible.builtin.shell: >-
    find /etc/warren/warren.conf /etc/warren/conf.d /etc/warren/environment /usr/bin/warren-server
    {{ '/etc/warren/etcd-ca.pem /etc/warren/etcd.pem' if warren_is_cluster }}
    -newerct "$(systemctl show --value --timestamp=us+utc --property ExecMainStartTimestamp warren)"
  register: broker_news
  changed_when: false
  check_mode: false
