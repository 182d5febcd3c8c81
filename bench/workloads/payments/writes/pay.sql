\set payment random(1, 1000000000)
\set person random(1, :rows / 10)
INSERT INTO payments VALUES (:rows + :payment, now(), 7, :person, 1, 12.50, 'EUR', false, 'NEW-' || :payment::text, jsonb_build_object('card', 'n' || :person::text));
