---
- name: Look for what has changed since the agent started
  ansible.builtin.shell: >-
    find /etc/warren/lbagent.environment /usr/bin/warren-lbagent
    -newerct "$(systemctl show --value --timestamp=us+utc --property ExecMainStartTimestamp warren-lbagent)"
  register: agent_news
  changed_when: false
  check_mode: false

- name: Restart the agent
  ansible.builtin.systemd:
    name: warren-lbagent
    state: restarted
    daemon_reload: true
  when: agent_news.stdout != ''

- name: Wait until the broker takes clients # noqa no-handler
  ansible.builtin.uri:
    url: http://{{ warren_address }}:{{ warren_check_port }}/ready
    use_proxy: false
    return_content: true
  register: agent_answer
  until: agent_answer is success
  retries: "{{ warren_timeout_s }}"
  delay: 1
  when: agent_news.stdout != '' or broker_stop is changed
