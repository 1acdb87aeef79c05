---
# Saves the definitions and the secrets in a new folder under warren_backup_dir, on the controller.
# With -e warren_with_messages=true it also stops the whole site while each host packs its data.
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml

- name: Back up
  hosts: brokers:etcd
  gather_facts: false
  become: true
  any_errors_fatal: true
  roles: [warren]
  tasks:
    - name: Save what is not messages
      run_once: true # noqa run-once[task]
      block:
        - name: Name the backup
          ansible.builtin.set_fact:
            backup: "{{ warren_backup_dir }}/{{ now(utc=true, fmt='%Y%m%dT%H%M%SZ') }}"

        - name: Export the definitions
          ansible.builtin.command: "{{ warren_ctl }} export_definitions /var/backups/warren-definitions.json"
          changed_when: true

        - name: Make its folder, with a copy of the secrets
          ansible.builtin.shell: >-
            install -d -m 0700 {{ backup | quote }} &&
            if [ -d {{ warren_secrets_dir | quote }} ]; then cp -a {{ warren_secrets_dir | quote }} {{ backup | quote }}/secrets; fi
          delegate_to: localhost
          become: false
          changed_when: true

        - name: Fetch the definitions
          ansible.builtin.fetch:
            src: /var/backups/warren-definitions.json
            dest: "{{ backup }}/definitions.json"
            flat: true

    - name: Save the messages
      ansible.builtin.include_role:
        name: warren_data
        tasks_from: back-up
      when: warren_with_messages | bool

    - name: Say where it is
      ansible.builtin.debug:
        msg: "The backup is in {{ backup }}"
      run_once: true # noqa run-once[task]
