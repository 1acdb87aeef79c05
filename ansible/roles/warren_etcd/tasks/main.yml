---
- name: Make etcd's folders
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    mode: "0755"
  loop: [/etc/etcd, /etc/systemd/system/etcd.service.d]

- name: Write etcd's certificates
  ansible.builtin.copy:
    content: "{{ item.content }}\n"
    dest: /etc/etcd/{{ item.name }}
    group: etcd
    mode: "0640"
  loop:
    - {name: ca.pem, content: "{{ warren_etcd_ca }}"}
    - {name: member.pem, content: "{{ warren_etcd_certificate }}\n{{ warren_etcd_key }}"}
  no_log: true

- name: Write etcd's settings and tools
  ansible.builtin.template:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    mode: "{{ item.mode }}"
  loop:
    - {src: override.conf.j2, dest: /etc/systemd/system/etcd.service.d/warren.conf, mode: "0644"}
    - {src: warren-etcdctl.j2, dest: /usr/local/sbin/warren-etcdctl, mode: "0755"}
  loop_control:
    label: "{{ item.dest }}"
  register: etcd_files

- name: Copy the program that changes etcd's members
  ansible.builtin.copy:
    src: warren-etcd-member
    dest: /usr/local/sbin/
    mode: "0755"

- name: Enable etcd
  ansible.builtin.systemd:
    name: etcd
    enabled: true
    daemon_reload: "{{ etcd_files.changed }}"

# etcd changes one member at a time.
- name: Found or join etcd's cluster
  ansible.builtin.command:
    cmd: >-
      warren-etcd-member join {{ inventory_hostname }}
      {% for member in warren_etcd_members %} {{ member.name }}={{ member.address }}{% endfor %}
    creates: /var/lib/etcd/warren/member/wal
  throttle: 1

- name: Start etcd
  ansible.builtin.systemd:
    name: etcd
    state: started
    no_block: true
