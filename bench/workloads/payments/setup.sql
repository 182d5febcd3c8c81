-- A payment processor: unbounded numeric and text, quarterly partitions, and windows that end at now().
SELECT setseed(0.55);
CREATE TABLE merchants (
    id      integer PRIMARY KEY,
    name    text NOT NULL,
    region  text NOT NULL,
    profile text NOT NULL
);
CREATE TABLE payments (
    id          bigint NOT NULL,
    made_at     timestamptz NOT NULL,
    merchant_id integer NOT NULL,
    payer_id    integer NOT NULL,
    payee_id    integer NOT NULL,
    amount      numeric NOT NULL,
    currency    char(3) NOT NULL,
    disputed    boolean NOT NULL,
    reference   text NOT NULL,
    details     jsonb NOT NULL
) PARTITION BY RANGE (made_at);
SELECT format('CREATE TABLE payments_%s PARTITION OF payments FOR VALUES FROM (%L) TO (%L)',
              q, current_date - 90 * (q + 1) + 30, current_date - 90 * q + 30)
FROM generate_series(0, 3) AS q \gexec
INSERT INTO merchants
SELECT n, initcap(md5(n::text)), 'region ' || n % 12, repeat(md5((-n)::text), 4)
FROM generate_series(1, :rows / 20) AS n;
INSERT INTO payments
SELECT n, now() - interval '320 days' * (1 - n::float8 / :rows), 1 + floor(:rows / 20 * random() ^ 4)::int,
       1 + floor(random() * (:rows / 10))::int, 1 + floor(random() * (:rows / 10))::int,
       round((random() * 900)::numeric, 2), (ARRAY['EUR', 'USD', 'GBP'])[1 + floor(3 * random())::int],
       random() < 0.002, 'PAY-' || md5(n::text),
       jsonb_build_object('card', floor(random() * (:rows / 8))::int::text, 'device', repeat(md5((-n)::text), 2))
FROM generate_series(1, :rows) AS n;
VACUUM ANALYZE merchants, payments;
