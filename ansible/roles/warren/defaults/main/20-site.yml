---
# What an inventory may set, besides the ports and the balancing in 10-appliance.json, which is a
# link to deploy/defaults.json. This role has no tasks: every play lists it for its variables.

# The floating address, in the balancers' subnet. Without balancers there is none.
warren_vip: ""
# What clients connect to. It goes into the certificates, as do warren_tls_names.
warren_endpoint: "{{ warren_vip or warren_nodes[0].address }}"
warren_tls_names: []
# The management API is HTTPS only, unless this is set to 15672.
warren_management_port: 0
warren_stats_certificate: /etc/haproxy/warren.pem

# Per host. Also: warren_weight, a broker's capacity (100, from 10 to 256); warren_id, its place in
# the source hash (from its address); warren_priority, a balancer's in VRRP (from the group's order).
warren_address: "{{ ansible_host | default(inventory_hostname) }}"
warren_interface: "{{ warren_link.device }}"
warren_vip_prefix: "{{ warren_link.ipv4.prefix }}"

# More lines for warren.conf, such as {heartbeat: 30}.
warren_settings: {}
# Added to, or replacing, those in warren_kernel's template.
warren_sysctls: {}

# These are created or updated, and never deleted. They have the fields of a definitions file, and a
# user also has a password and a list of permissions.
warren_vhosts: []
warren_users: []
warren_policies: []

# The .deb files on the controller. If it is empty, they come from the hosts' apt sources.
warren_package_dir: "{{ playbook_dir }}/../build/packages"
warren_rabbitmq_commands: false

# The longest wait for a node to start, or for its queues to be in sync.
warren_timeout_s: 600
# Restart each broker in turn even if nothing has changed.
warren_restart: false
# Stop a broker even if that takes queues offline, and remove one that has a queue's only replica.
warren_accept_downtime: false

# Secrets. warren_secrets generates the files; set a variable to bring your own.
warren_secrets_dir: "{{ inventory_dir }}/secrets"
warren_admin_user: admin
warren_admin_password: "{{ lookup('file', warren_secrets_dir ~ '/admin-password') }}"
warren_stats_password: "{{ lookup('file', warren_secrets_dir ~ '/stats-password') }}"
warren_cookie: "{{ lookup('file', warren_secrets_dir ~ '/cookie') }}"
# In PEM: for AMQPS, HTTPS and the statistics page.
warren_tls_ca: "{{ lookup('file', warren_secrets_dir ~ '/tls-ca.pem') }}"
warren_tls_certificate: "{{ lookup('file', warren_host_secrets ~ '/tls.pem') }}"
warren_tls_key: "{{ lookup('file', warren_host_secrets ~ '/tls.key') }}"
# In PEM: for etcd, which admits whoever this authority has signed. The certificate is for both
# serverAuth and clientAuth, and names the host's address.
warren_etcd_ca: "{{ lookup('file', warren_secrets_dir ~ '/etcd-ca.pem') }}"
warren_etcd_certificate: "{{ lookup('file', warren_host_secrets ~ '/etcd.pem') }}"
warren_etcd_key: "{{ lookup('file', warren_host_secrets ~ '/etcd.key') }}"

# For backup.yml and restore.yml.
warren_backup_dir: "{{ inventory_dir }}/backups"
warren_with_messages: false
