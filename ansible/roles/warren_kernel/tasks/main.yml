---
- name: Write the kernel's settings
  ansible.builtin.template:
    src: sysctl.conf.j2
    dest: /etc/sysctl.d/60-warren.conf
    mode: "0644"
    validate: sysctl --load=%s
