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

    - name: Ask what runs
      ansible.builtin.command: systemctl is-active warren etcd # noqa command-instead-of-module
      register: units
      changed_when: false
      failed_when: false

    - name: Note it
      ansible.builtin.group_by:
        key: "{{ item.0 }}_{{ item.1 }}"
      loop: "{{ ['brokers', 'etcd'] | zip(units.stdout_lines) | list }}"
      changed_when: false

- name: Remove the retired hosts
  hosts: retired
  gather_facts: false
  become: true
  serial: 1
  roles: [warren]
  tasks:
    - name: Check that a broker stays
      ansible.builtin.assert:
        that: groups.brokers_active | default([]) | length > 0
        fail_msg: None of the brokers that stay is running.
        quiet: true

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

    - name: Remove it from etcd
      ansible.builtin.command: warren-etcd-member remove {{ warren_hosts[inventory_hostname].address }}
      delegate_to: "{{ groups.etcd_active[0] }}"
      register: removal
      changed_when: removal.stdout != ''
      when: warren_is_cluster

    - name: List the cluster's members
      ansible.builtin.command: "{{ warren_ctl }} cluster_status --formatter json"
      delegate_to: "{{ groups.brokers_active[0] }}"
      register: members
      changed_when: false

    # A node that has just died still counts as running for a few seconds, and an attempt that
    # times out while etcd elects a leader may have worked.
    - name: Forget it, so that its replicas are rebuilt elsewhere
      ansible.builtin.command: "{{ warren_ctl }} forget_cluster_node {{ warren_node_name }}"
      delegate_to: "{{ groups.brokers_active[0] }}"
      register: forgetting
      failed_when: forgetting.rc != 0 and 'no member of the cluster' not in forgetting.stderr
      until: forgetting is success
      retries: 10
      delay: 2
      changed_when: true
      when: warren_node_name in (members.stdout | from_json).disk_nodes + (members.stdout | from_json).ram_nodes | default([])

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
