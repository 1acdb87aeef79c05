---
- name: Write the agent's settings
  ansible.builtin.copy:
    content: |
      OPTIONS=--agent-listen {{ warren_address }}:{{ warren_agent_port }} --http-listen {{ warren_address }}:{{ warren_check_port }}
    dest: /etc/warren/lbagent.environment
    mode: "0644"

- name: Start the agent
  ansible.builtin.systemd:
    name: warren-lbagent
    enabled: true
    state: started
