---
- name: Generate the missing secrets, and renew certificates
  ansible.builtin.command:
    argv: "{{ [role_path ~ '/files/make-secrets', warren_secrets_dir, inventory_hostname, warren_address] + names }}"
  vars:
    names: "{{ ([warren_vip, warren_endpoint] + warren_tls_names) | select | unique | list }}"
  delegate_to: localhost
  become: false
  register: generated
  changed_when: generated.stdout != ''
