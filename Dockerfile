FROM python:3.12-slim AS build
COPY . /source
RUN python -m venv /opt/ppsvm \
    && /opt/ppsvm/bin/pip install --no-cache-dir --constraint /source/requirements.lock "/source[formats,sql]"

FROM python:3.12-slim
COPY --from=build /opt/ppsvm /opt/ppsvm
# A new volume takes its owner and mode from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --no-create-home ppsvm \
    && install -d -o ppsvm -g ppsvm -m 0700 /study/coordinator /study/party-1 /study/party-2 /study/party-3
ENV PATH=/opt/ppsvm/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
CMD ["ppsvm", "--help"]
