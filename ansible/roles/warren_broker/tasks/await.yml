---
- name: Wait for the broker
  block:
    - name: Wait until the broker runs
      ansible.builtin.command: "{{ warren_ctl }} await_startup"
      changed_when: false
  rescue:
    - name: Read the broker's last words
      ansible.builtin.shell: tail --quiet --lines 5 /var/log/warren/*.log; journalctl --unit warren --lines 10 --output cat
      register: broker_log
      changed_when: false

    - name: Say why the broker does not run
      ansible.builtin.fail:
        msg: "{{ ['The broker did not start.'] + broker_log.stdout_lines }}"
