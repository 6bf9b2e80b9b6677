create table words(id integer primary key, word text unique, weight real);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 9) insert into words select i, printf('w%x', i * 37), i / 7.0 from n;
update words set word = upper(word) where id in (select id from words where word like '%a%');
select a.word, count(*), sum(b.weight) over (order by a.id), json_object('at', date(2460000 + a.id)) from words a join words b on b.id < a.id group by 1 order by 2 desc;
