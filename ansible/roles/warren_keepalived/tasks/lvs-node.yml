---
- name: Write the script that accepts packets for the VIP
  ansible.builtin.template:
    src: lvs-node.sh.j2
    dest: /usr/local/sbin/warren-lvs-node
    mode: "0755"
  register: lvs_script

- name: Write its unit
  ansible.builtin.copy:
    src: warren-lvs-node.service
    dest: /etc/systemd/system/
    mode: "0644"
  register: lvs_unit

- name: Run it now and at boot
  ansible.builtin.systemd:
    name: warren-lvs-node
    enabled: true
    state: "{{ 'restarted' if lvs_script.changed else 'started' }}"
    daemon_reload: "{{ lvs_unit.changed }}"
