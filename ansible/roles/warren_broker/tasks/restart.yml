---
- name: Look for changes
  ansible.builtin.import_tasks: news.yml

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
