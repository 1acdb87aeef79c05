// Usage: node scenarios.js SCENARIO URL NAME
// Runs one scenario with amqplib, and exits 0 if it passes. NAME is free for queues and exchanges.
'use strict';

const assert = require('node:assert/strict');
const { randomBytes } = require('node:crypto');
const { once } = require('node:events');
const amqp = require('amqplib');

// Resolves to the first `count` messages of a new consumer.
function receive(channel, queue, count, onMessage = () => {}) {
  const messages = [];
  return new Promise((resolve, reject) => {
    channel
      .consume(queue, (message) => {
        onMessage(message);
        if (messages.push(message) === count) resolve(messages);
      })
      .catch(reject);
  });
}

const texts = (messages) => messages.map((message) => message.content.toString());

const scenarios = {
  async confirmedStreamArrivesInOrder({ channel, name }) {
    const jobs = Array.from({ length: 5000 }, (_, number) => `job ${number}`);
    await channel.assertQueue(name);
    for (const job of jobs) {
      if (!channel.sendToQueue(name, Buffer.from(job), { persistent: true })) {
        await once(channel, 'drain');
      }
    }
    await channel.waitForConfirms();
    await channel.prefetch(100);
    const messages = await receive(channel, name, jobs.length, (message) => channel.ack(message));
    assert.deepEqual(texts(messages), jobs);
    await channel.cancel(messages[0].fields.consumerTag);
    assert.equal((await channel.deleteQueue(name, { ifEmpty: true })).messageCount, 0);
  },

  async propertiesAndALargeBodyRoundTrip({ channel, name }) {
    const properties = {
      contentType: 'application/octet-stream',
      contentEncoding: 'identity',
      deliveryMode: 2,
      priority: 4,
      correlationId: 'c',
      replyTo: 'r',
      expiration: '600000',
      messageId: 'm',
      timestamp: 1700000000,
      type: 't',
      appId: 'a',
      headers: {
        text: 'é',
        numbers: [1, -300, 70000, 2 ** 40, 2.5],
        flag: true,
        none: null,
        bytes: Buffer.from([0, 255]),
        time: { '!': 'timestamp', value: 1700000000 },
        decimal: { '!': 'decimal', value: { places: 2, digits: 314 } },
        table: { nested: {} },
      },
    };
    const body = randomBytes(1024 * 1024);
    await channel.assertQueue(name, { exclusive: true });
    channel.sendToQueue(name, body, properties);
    const [message] = await receive(channel, name, 1);
    const unset = { userId: undefined, clusterId: undefined };
    assert.deepEqual(message.properties, { ...properties, ...unset });
    assert.ok(message.content.equals(body));
  },

  async topicExchangeFeedsAHeadersExchange({ channel, name }) {
    const [topic, headers] = [`${name}.topic`, `${name}.headers`];
    await channel.assertExchange(topic, 'topic', { autoDelete: true });
    await channel.assertExchange(headers, 'headers', { autoDelete: true });
    const { queue } = await channel.assertQueue('', { exclusive: true });
    await channel.bindExchange(headers, topic, 'order.#');
    await channel.bindQueue(queue, headers, '', { region: 'north' });
    channel.publish(topic, 'refund', Buffer.from('wrong key'), { headers: { region: 'north' } });
    channel.publish(topic, 'order', Buffer.from('wrong region'), { headers: { region: 'south' } });
    channel.publish(topic, 'order.new', Buffer.from('match'), { headers: { region: 'north' } });
    assert.deepEqual(texts(await receive(channel, queue, 1)), ['match']);
  },

  async nackAllAndRecoverRequeueInOrder({ channel, name }) {
    await channel.assertQueue(name, { exclusive: true });
    for (const text of 'abc') channel.sendToQueue(name, Buffer.from(text));
    await channel.waitForConfirms();
    await channel.get(name);
    channel.nackAll();
    await channel.get(name);
    await channel.get(name);
    await channel.recover();
    const messages = await receive(channel, name, 3);
    assert.deepEqual(texts(messages), ['a', 'b', 'c']);
    assert.deepEqual(
      messages.map((message) => message.fields.redelivered),
      [true, true, false],
    );
  },

  async unroutableMandatoryMessageIsReturned({ channel, name }) {
    channel.sendToQueue(name, Buffer.from('lost'), { mandatory: true });
    const [message] = await once(channel, 'return');
    assert.equal(message.fields.replyCode, 312);
    assert.deepEqual(texts([message]), ['lost']);
    await channel.waitForConfirms();
  },

  async deletedQueueCancelsItsConsumer({ channel, name }) {
    await channel.assertQueue(name);
    const [messages] = await Promise.all([receive(channel, name, 1), channel.deleteQueue(name)]);
    assert.deepEqual(messages, [null]);
  },

  async manyChannelsPublishAtOnce({ connection, channel, name }) {
    await channel.assertQueue(name);
    const publishers = Array.from({ length: 20 }, async () => {
      const publisher = await connection.createConfirmChannel();
      for (let sent = 0; sent < 5; sent++) {
        publisher.sendToQueue(name, Buffer.alloc(200000), { persistent: true });
      }
      await publisher.waitForConfirms();
      await publisher.close();
    });
    await Promise.all(publishers);
    assert.equal((await channel.purgeQueue(name)).messageCount, 100);
  },

  async channelErrorLeavesTheConnectionUsable({ connection, channel, name }) {
    const failing = await connection.createChannel();
    failing.on('error', () => {});
    await assert.rejects(failing.checkQueue(name), { code: 404, classId: 50, methodId: 10 });
    await channel.checkExchange('amq.topic');
  },

  async wrongPasswordIsRefused({ url }) {
    const wrong = new URL(url);
    wrong.password = 'wrong';
    await assert.rejects(amqp.connect(wrong.href), /403 \(ACCESS-REFUSED\)/);
  },
};

async function main([scenario, url, name]) {
  const connection = await amqp.connect(url, { noDelay: true });
  const channel = await connection.createConfirmChannel();
  await scenarios[scenario]({ connection, channel, url, name });
  await connection.close();
}

// A scenario left waiting by a closed connection must not count as a pass.
process.exitCode = 1;
main(process.argv.slice(2)).then(
  () => process.exit(0),
  (error) => {
    console.error(error);
    process.exit(1);
  },
);
