---
- name: Pass confirmed, persistent messages through the VIP
  ansible.builtin.shell:
    cmd: read -r AMQP_URL && export AMQP_URL && warren-perf durable-sync --rounds 1 --seconds 0.1 --warm-up 0 --timeout 10
    stdin: "{{ scheme }}://{{ login }}@{{ warren_endpoint }}:{{ warren_amqps_port or warren_amqp_port }}{{ trust }}"
  vars:
    scheme: "{{ 'amqps' if warren_amqps_port else 'amqp' }}"
    login: "{{ [warren_admin_user, warren_admin_password] | map('urlencode') | map('replace', '/', '%2F') | join(':') }}"
    trust: "{{ '?cacertfile=/etc/warren/tls-ca.pem' if warren_amqps_port else '' }}"
  register: passage
  until: passage.rc == 0
  retries: 20
  delay: 2
  changed_when: false
  ignore_errors: true
  no_log: true

- name: Check that they arrived
  ansible.builtin.assert:
    that: passage.rc == 0
    fail_msg: "No message passed through {{ warren_endpoint }}: {{ passage.stderr }}"
    quiet: true

- name: Show the URLs
  ansible.builtin.debug:
    msg: "{{ lookup('template', 'urls.j2').splitlines() }}"
