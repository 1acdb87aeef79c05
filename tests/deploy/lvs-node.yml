---
# A broker's part of LVS, which unlike a balancer's needs no IPVS in the kernel.
- hosts: node1
  gather_facts: false
  become: true
  roles: [warren]
  tasks:
    - import_role: {name: warren_check, tasks_from: host}
    - import_role: {name: warren_keepalived, tasks_from: lvs-node}
