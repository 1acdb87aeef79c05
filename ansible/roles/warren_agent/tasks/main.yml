---
- name: Write the agent's settings
  ansible.builtin.copy:
    content: |
      WARREN_LBAGENT_AGENT_LISTEN={{ warren_address }}:{{ warren_agent_port }}
      WARREN_LBAGENT_HTTP_LISTEN={{ warren_address }}:{{ warren_check_port }}
    dest: /etc/warren/lbagent.environment
    mode: "0644"

- name: Start the agent
  ansible.builtin.systemd:
    name: warren-lbagent
    enabled: true
    state: started
