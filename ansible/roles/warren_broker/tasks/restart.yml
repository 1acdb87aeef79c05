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

- name: Restart the broker
  when: broker_news.stdout != '' or warren_restart | bool
  block:
    - name: Check that it will accept its settings
      ansible.builtin.command: >-
        env WARREN_COOKIE_FILE=/etc/warren/cookie WARREN_DATA_DIR=/var/lib/warren warren-server --check-config
      changed_when: false

    - name: Hand over its queues and clients
      ansible.builtin.import_tasks: drain.yml

    - name: Stop the broker
      ansible.builtin.systemd:
        name: warren
        state: stopped
        daemon_reload: true
      register: broker_stop

    - name: Start the broker again
      ansible.builtin.systemd:
        name: warren
        state: started
        no_block: true

    - name: Wait until it is back
      ansible.builtin.import_tasks: await.yml
