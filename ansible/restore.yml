---
# Adds the definitions in -e warren_backup=FOLDER to a site that site.yml has set up. With
# -e warren_with_messages=true it instead takes every host back to the time of the backup.
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml

- name: Restore
  hosts: brokers:etcd
  gather_facts: false
  become: true
  any_errors_fatal: true
  vars:
    backup: "{{ warren_backup | default('') | realpath }}"
    needed: "{{ backup }}/{{ inventory_hostname ~ '.tar' if warren_with_messages | bool else 'definitions.json' }}"
  roles: [warren]
  tasks:
    - name: Check the backup
      ansible.builtin.assert:
        that: needed is file
        fail_msg: "There is no {{ needed }}. Name a folder from backup.yml with -e warren_backup=FOLDER."
        quiet: true

    - name: Restore everything
      ansible.builtin.include_role:
        name: warren_data
        tasks_from: restore
      when: warren_with_messages | bool

    - name: Restore the definitions
      when: not warren_with_messages | bool
      run_once: true # noqa run-once[task]
      block:
        - name: Copy the definitions
          ansible.builtin.copy:
            src: "{{ needed }}"
            dest: /var/backups/warren-definitions.json
            mode: "0600"
          diff: false

        - name: Import the definitions
          ansible.builtin.command: "{{ warren_ctl }} import_definitions /var/backups/warren-definitions.json"
          changed_when: true

# The backup may have had other passwords.
- name: Declare the inventory's definitions
  hosts: brokers[0]
  gather_facts: false
  become: true
  roles: [warren, warren_definitions, warren_verify]
