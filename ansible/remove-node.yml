---
# Takes the hosts in the group retired out of the site, alive or dead, and sets up any new ones.
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml

- name: Find the hosts that stay and run
  hosts: brokers:etcd
  gather_facts: false
  become: true
  any_errors_fatal: true
  tasks:
    - name: Check that there is a host to remove
      ansible.builtin.assert:
        that: groups.retired | default([]) | length > 0
        fail_msg: Move the host to the group retired first.
        quiet: true

    - name: Find what runs
      ansible.builtin.include_role:
        name: warren_data
        tasks_from: survey

- name: Remove the retired hosts
  hosts: retired
  gather_facts: false
  become: true
  serial: 1
  roles: [warren]
  tasks:
    # Its address may have passed to another machine, even one of that name in another site.
    - name: See whether the host is alive, and still bears its name
      ansible.builtin.shell: |
        if [ -e /etc/warren/cookie ]; then sha256sum /etc/warren/cookie | grep -q {{ warren_cookie | hash('sha256') }} || exit 1; fi
        grep -qsxF -e 'WARREN_NODENAME={{ warren_node_name }}' -e 'Environment=ETCD_NAME={{ inventory_hostname }}' \
          -e '    router_id {{ inventory_hostname }}' \
          /etc/warren/environment /etc/systemd/system/etcd.service.d/warren.conf /etc/keepalived/keepalived.conf
      ignore_unreachable: true
      register: identity
      changed_when: false
      failed_when: identity.module_stderr is defined
      check_mode: false
      no_log: true

    - name: Stop it
      ansible.builtin.include_role:
        name: warren_data
        tasks_from: retire
      when: identity.rc | default(1) == 0

    - name: Forget it
      ansible.builtin.include_role:
        name: warren_data
        tasks_from: forget

- name: Tell the others
  ansible.builtin.import_playbook: site.yml

- name: Say what is left to do
  hosts: retired
  gather_facts: false
  tasks:
    - name: Ask for the entry to be deleted
      ansible.builtin.debug:
        msg: >-
          {{ inventory_hostname }} is removed: delete it from the inventory.
          {{ 'It does not answer at its address, so nothing there was stopped or emptied.' if identity.rc | default(1) != 0 else '' }}
