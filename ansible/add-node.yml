---
# Sets up the hosts that are new in the inventory, tells the others, and spreads the queues.
- name: Extend the site
  ansible.builtin.import_playbook: site.yml
  vars:
    adds_node: true
