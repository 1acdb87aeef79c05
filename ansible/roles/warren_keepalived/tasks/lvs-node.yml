---
- name: Write the script that accepts packets for the VIP
  ansible.builtin.template:
    src: lvs-node.sh.j2
    dest: /usr/local/sbin/warren-lvs-node
    mode: "0755"
  register: lvs_script

# While its unit still names the old VIP.
- name: Undo the earlier script # noqa no-handler
  ansible.builtin.systemd:
    name: warren-lvs-node
    state: stopped
  when: lvs_script.changed and 'warren-lvs-node' in traces.stdout_lines

- name: Write its unit
  ansible.builtin.template:
    src: lvs-node.service.j2
    dest: /etc/systemd/system/warren-lvs-node.service
    mode: "0644"
  register: lvs_unit

- name: Run it now and at boot
  ansible.builtin.systemd:
    name: warren-lvs-node
    enabled: true
    state: started
    daemon_reload: "{{ lvs_unit.changed }}"
