---
- name: Look at the host
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", distribution, service_mgr, pkg_mgr, network]

- name: Find its addresses, which Ansible does only with iproute2
  when: ansible_facts.interfaces is undefined
  block:
    - name: Install iproute2
      ansible.builtin.apt:
        name: iproute2
        update_cache: true
        install_recommends: false

    - name: Look at its network
      ansible.builtin.setup:
        gather_subset: ["!all", "!min", network]

- name: Look at its cookie
  ansible.builtin.stat:
    path: /etc/warren/cookie
  register: cookie_file
  no_log: true

- name: Look at what it has been so far
  ansible.builtin.shell: |
    if grep -qs ^cluster_formation /etc/warren/conf.d/10-site.conf; then echo member
    elif grep -qsx 1 /var/lib/warren/format; then echo standalone; fi
    cd /etc/systemd/system
    was() { if [ -e "multi-user.target.wants/$2.service" ] && [ -e "$3" ]; then echo "$1"; fi; }
    was brokers warren /etc/warren/conf.d/10-site.conf
    was balancers keepalived keepalived.service.d/warren.conf
    was etcd etcd etcd.service.d/warren.conf
    was haproxy haproxy haproxy.service.d/warren.conf
    was warren-lvs-node warren-lvs-node warren-lvs-node.service
  register: traces
  changed_when: false
  check_mode: false

- name: Check the host
  ansible.builtin.assert:
    that: problems | length == 0
    fail_msg: "{{ problems }}"
    quiet: true
  vars:
    problems: "{{ lookup('template', 'host-problems.j2').splitlines() | map('trim') | select | list }}"
