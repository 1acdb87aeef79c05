---
- name: Ask whether the broker answers
  ansible.builtin.command: warrenctl --quiet --timeout 10 check_running
  register: broker_answer
  changed_when: false
  failed_when: false
  check_mode: false

# It cannot wait for its turn: no other broker restarts until this one is back.
- name: Replace the packages of a broker that is down
  ansible.builtin.include_role:
    name: warren_packages
    tasks_from: own
  when: broker_answer.rc != 0 and upgrades_packages | default(false)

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

# Only the program that will read the settings can check them, so in an upgrade they follow it.
- name: Write and check the broker's settings
  ansible.builtin.import_tasks: settings.yml
  when: broker_answer.rc != 0 or not upgrades_packages | default(false)

- name: Stop a broker that is stuck with old settings or an old program
  when: broker_answer.rc != 0
  block:
    - name: Look for changes
      ansible.builtin.import_tasks: news.yml

    - name: Stop the stuck broker
      ansible.builtin.systemd:
        name: warren
        state: stopped
        daemon_reload: true
      when: broker_news.stdout != ''

- name: Start the broker
  ansible.builtin.systemd:
    name: warren
    enabled: true
    state: started
    no_block: true
