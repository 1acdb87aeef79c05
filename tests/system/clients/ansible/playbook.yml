# Sets a node up with every community.rabbitmq module, as a playbook written for RabbitMQ would.
- hosts: localhost
  gather_facts: false
  collections: [community.rabbitmq]
  vars:
    login: &login
      login_host: 127.0.0.1
      login_port: "{{ management_port }}"
      login_user: shopkeeper
      login_password: open sesame
      vhost: shop
  tasks:
    - name: vhost
      rabbitmq_vhost: {name: shop, tracing: true}
    - name: vhost_limits
      rabbitmq_vhost_limits: {vhost: shop, max_connections: 10, max_queues: 20}
    - name: user
      rabbitmq_user:
        user: shopkeeper
        password: open sesame
        update_password: always
        tags: management,policymaker
        permissions: [{vhost: shop, configure_priv: .*, write_priv: .*, read_priv: .*}]
        topic_permissions: [{vhost: shop, exchange: orders, write_priv: ^new, read_priv: .*}]
    - name: user_limits
      rabbitmq_user_limits: {user: shopkeeper, max_connections: 5, max_channels: 50}
    - name: policy
      rabbitmq_policy:
        vhost: shop
        name: short
        pattern: ^orders\.
        apply_to: queues
        priority: "3"
      args:
        tags: {max-length: 100}
    - name: parameter
      rabbitmq_parameter: {component: vhost-limits, name: limits, value: '{"max-queues": 7}'}
    - name: global_parameter
      rabbitmq_global_parameter: {name: owner, value: "{{ 'the shop' | to_json }}"}
    - name: feature_flag
      rabbitmq_feature_flag: {name: quorum_queue}
    - name: plugin
      rabbitmq_plugin: {names: rabbitmq_management}
    - name: exchange
      rabbitmq_exchange: {<<: *login, name: orders, type: topic}
    - name: queue
      rabbitmq_queue: {<<: *login, name: orders.new, message_ttl: 600000}
    - name: binding
      rabbitmq_binding:
        <<: *login
        name: orders
        destination: orders.new
        destination_type: queue
        routing_key: new.#
    - name: publish
      tags: once
      rabbitmq_publish:
        url: amqp://shopkeeper:open%20sesame@127.0.0.1:{{ amqp_port }}/shop
        exchange: orders
        routing_key: new.book
        body: a book
    - name: upgrade
      tags: once
      rabbitmq_upgrade: {action: "{{ item }}"}
      loop: [await_online_quorum_plus_one, await_online_synchronized_mirror, drain, post_upgrade]
    - name: revive
      rabbitmq_upgrade: {action: revive}
